export type LogFields = Readonly<Record<string, unknown>>;

/** One JSON object on one line, so nothing that a caller sends can forge another. */
export function log(event: string, fields: LogFields): void {
  console.log(JSON.stringify({ event, time: new Date().toISOString(), ...fields }));
}
