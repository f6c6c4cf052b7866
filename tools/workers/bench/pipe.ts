// A stream's way through the gateway, Worker to object and back, with nothing looking at its bytes.
import { DurableObject } from "cloudflare:workers";
import { passOn } from "./pass-on.ts";

export class PipeObject extends DurableObject {
  pipe(body: ReadableStream): ReadableStream {
    return body.pipeThrough(new IdentityTransformStream());
  }
}

export default {
  async fetch(request, env): Promise<Response> {
    const upstream = await passOn(request, env);
    const body = upstream.body && (await env.PIPE.getByName("pipe").pipe(upstream.body));
    return new Response(body, upstream);
  },
} satisfies ExportedHandler<{ PIPE: DurableObjectNamespace<PipeObject> }>;
