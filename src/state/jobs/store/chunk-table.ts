import { piecesOf } from "../../../lib/util/bytes.ts";
import { Table } from "../../storage/database.ts";
import { CHUNK_BYTES } from "../job.ts";

export const CREATE_CHUNKS = `
  CREATE TABLE chunks (
    job INTEGER NOT NULL,
    part TEXT NOT NULL,
    position INTEGER NOT NULL,
    bytes BLOB NOT NULL,
    PRIMARY KEY (job, part, position)
  )`;

export type Part = "head" | "body" | "result";

/** The bytes of requests and results, by the job's sequence number. */
export class ChunkTable extends Table {
  put(job: number, part: Part, position: number, bytes: Uint8Array): void {
    const insert = "INSERT OR REPLACE INTO chunks VALUES (?, ?, ?, ?)";
    this.database.write(insert, job, part, position, bytes);
  }

  putAll(job: number, part: Part, bytes: Uint8Array): void {
    piecesOf(bytes, CHUNK_BYTES).forEach((chunk, position) => this.put(job, part, position, chunk));
  }

  get(job: number, part: Part, position: number): Uint8Array | undefined {
    const query = "SELECT bytes FROM chunks WHERE job = ? AND part = ? AND position = ?";
    const bytes = this.database.value<ArrayBuffer>(query, job, part, position);
    return bytes && new Uint8Array(bytes);
  }

  remove(job: number, ...parts: Part[]): void {
    for (const part of parts)
      this.database.erase("DELETE FROM chunks WHERE job = ? AND part = ?", job, part);
  }
}
