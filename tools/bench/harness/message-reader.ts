const HEAD_END = "\r\n\r\n";
const LINE_END = "\r\n";

export interface MessageListener {
  onHead(head: string): void;
  onBody(piece: string): void;
  onEnd(): void;
}

/**
 * Reads HTTP/1.1 requests or responses off a connection, given as Latin-1 text.
 * Node's own HTTP would take as much CPU as the Worker that it measures.
 */
export class MessageReader {
  readonly #listener: MessageListener;
  #unread = "";
  #due: "head" | "chunkSize" | "bytes" | "lastLine" = "head";
  #isChunked = false;
  #bytesLeft = 0;

  constructor(listener: MessageListener) {
    this.#listener = listener;
  }

  push(text: string): void {
    this.#unread += text;
    while (this.#step());
  }

  /** Returns whether what was due has come. */
  #step(): boolean {
    switch (this.#due) {
      case "head":
        return this.#readHead();
      case "chunkSize":
        return this.#readChunkSize();
      case "bytes":
        return this.#readBytes();
      case "lastLine":
        return this.#readLastLine();
    }
  }

  #takeUntil(mark: string): string | undefined {
    const end = this.#unread.indexOf(mark);
    if (end < 0) return undefined;
    const taken = this.#unread.slice(0, end);
    this.#unread = this.#unread.slice(end + mark.length);
    return taken;
  }

  #readHead(): boolean {
    const head = this.#takeUntil(HEAD_END);
    if (head === undefined) return false;
    this.#listener.onHead(head);
    const length = /\r\ncontent-length: (\d+)/i.exec(head)?.[1];
    this.#isChunked = length === undefined && /\r\ntransfer-encoding: chunked/i.test(head);
    this.#bytesLeft = Number(length ?? 0);
    this.#due = this.#isChunked ? "chunkSize" : "bytes";
    return true;
  }

  #readChunkSize(): boolean {
    const line = this.#takeUntil(LINE_END);
    if (line === undefined) return false;
    // The empty line is the one that closes the chunk before.
    if (line === "") return true;
    this.#bytesLeft = Number.parseInt(line, 16);
    this.#due = this.#bytesLeft > 0 ? "bytes" : "lastLine";
    return true;
  }

  #readBytes(): boolean {
    const piece = this.#unread.slice(0, this.#bytesLeft);
    this.#unread = this.#unread.slice(piece.length);
    this.#bytesLeft -= piece.length;
    if (piece !== "") this.#listener.onBody(piece);
    if (this.#bytesLeft > 0) return false;
    if (this.#isChunked) this.#due = "chunkSize";
    else this.#finish();
    return true;
  }

  #readLastLine(): boolean {
    if (this.#takeUntil(LINE_END) === undefined) return false;
    this.#finish();
    return true;
  }

  #finish(): void {
    this.#due = "head";
    this.#listener.onEnd();
  }
}
