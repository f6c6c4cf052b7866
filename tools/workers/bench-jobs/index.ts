// The deployed Worker, with a count of the rows that its Jobs objects read and write.
import worker, { JobsObject as Jobs } from "../../../src/index.ts";
import { countRows, takeRows } from "../row-counter.ts";

export { MonitorObject, RunnerObject, TenantObject, UpstreamObject } from "../../../src/index.ts";

// The exported type is that of the abstract base, which cannot be extended as it is.
const Concrete: new (...parts: ConstructorParameters<typeof Jobs>) => object = Jobs;

export class JobsObject extends Concrete {
  constructor(...parts: ConstructorParameters<typeof Jobs>) {
    countRows(parts[0]);
    super(...parts);
  }
}

export default {
  fetch: (request: Request, env: object, ctx: ExecutionContext) =>
    request.url.endsWith("/rows") ? takeRows() : worker.fetch(request, env, ctx),
};
