interface Tokens {
  /** For the examples that are meant to be admitted. */
  acme: string;
  /** Another tenant's, so that running into its limit spoils no other example. */
  noisy: string;
}

/** Commented shell lines for the demo upstream's routes. Each works when pasted by itself. */
export function curlExamples(url: string, tokens: Tokens): string {
  const as = (token: string): string => `-H 'Authorization: Bearer ${token}'`;
  const toolCall = JSON.stringify({
    jsonrpc: "2.0",
    id: 1,
    method: "tools/call",
    params: { name: "reindex", arguments: {}, _meta: { progressToken: 1 } },
  });
  const chat = JSON.stringify({
    model: "stand-in",
    messages: [{ role: "user", content: "Hello" }],
    max_completion_tokens: 8,
    stream: true,
  });
  const json = "-H 'Content-Type: application/json'";
  const mcpHeaders = `${json} -H 'Accept: application/json, text/event-stream'`;

  return `# One request, with its RateLimit headers and what the upstream saw
curl -i ${url}/echo ${as(tokens.acme)}

# A task sends 10,000 progress events, and about twenty arrive
curl -N ${url}/events/job-1 ${as(tokens.acme)}

# The same for an MCP tool call
curl -N ${url}/mcp ${mcpHeaders} -d '${toolCall}' ${as(tokens.acme)}

# A chat with a stand-in for an LLM, which costs tokens and money
curl -N ${url}/v1/chat/completions ${json} -d '${chat}' ${as(tokens.acme)}

# Slow work as a durable job: 202 at once, with its address in Location
curl -i -w '\\n' ${url}/slow -H 'Prefer: respond-async' ${as(tokens.acme)}

# The tenant's jobs, and how each stands
curl -w '\\n' ${url}/_sluice/v1/jobs ${as(tokens.acme)}

# Another tenant sends 40 requests, and runs into its limit
curl -s -o /dev/null -w '%{http_code}\\n' '${url}/echo?n=[1-40]' ${as(tokens.noisy)}

# What the first tenant has left
curl -w '\\n' ${url}/_sluice/v1/limits ${as(tokens.acme)}`;
}
