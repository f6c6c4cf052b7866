// The cheapest refusal there is. It shows what workerd and the load generator can reach.
export default {
  fetch: () => new Response("Too many requests", { status: 429, headers: { "retry-after": "1" } }),
} satisfies ExportedHandler;
