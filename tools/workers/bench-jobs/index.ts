// The deployed Worker, with a count of the rows that its Jobs objects read and write.
import worker, { JobsObject as Jobs } from "../../../src/index.ts";

export { MonitorObject, RunnerObject, TenantObject, UpstreamObject } from "../../../src/index.ts";

type Cursor = SqlStorageCursor<Record<string, SqlStorageValue>>;

// Local workerd runs a Worker and its objects in one isolate, so they share this.
// A cursor's counts grow as it is read, and so are summed only when asked for.
const cursors: Cursor[] = [];

// The exported type is that of the abstract base, which cannot be extended as it is.
const Concrete: new (...parts: ConstructorParameters<typeof Jobs>) => object = Jobs;

export class JobsObject extends Concrete {
  constructor(...parts: ConstructorParameters<typeof Jobs>) {
    const { sql } = parts[0].storage;
    const exec = sql.exec.bind(sql);
    sql.exec = <Row extends Record<string, SqlStorageValue>>(
      query: string,
      ...values: unknown[]
    ) => {
      const cursor = exec<Row>(query, ...values);
      cursors.push(cursor);
      return cursor;
    };
    super(...parts);
  }
}

/** The rows since the last call. */
function takeRows(): Response {
  const rows = { read: 0, written: 0 };
  for (const { rowsRead, rowsWritten } of cursors.splice(0)) {
    rows.read += rowsRead;
    rows.written += rowsWritten;
  }
  return Response.json(rows);
}

export default {
  fetch: (request: Request, env: object, ctx: ExecutionContext) =>
    request.url.endsWith("/rows") ? takeRows() : worker.fetch(request, env, ctx),
};
