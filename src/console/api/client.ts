import { createContext } from "preact";
import { useContext } from "preact/hooks";

const PREFIX = "/_sluice";
const TIMEOUT_MS = 15_000;
const NO_ANSWER = "The gateway does not answer.";

/** `changed` follows every write. `rejected` says that the credential is not, or no longer, good. */
type Occurrence = "changed" | "rejected";

export class ApiError extends Error {
  /** 0 if no answer came. */
  readonly status: number;
  /** The answer's problem details. */
  readonly problem: Record<string, unknown>;

  constructor(status: number, message: string, problem = {}) {
    super(message);
    this.status = status;
    this.problem = problem;
  }
}

async function errorOf(response: Response): Promise<ApiError> {
  const problem = (await response.json().catch(() => ({}))) as { detail?: string };
  return new ApiError(
    response.status,
    problem.detail ?? `The gateway answered ${response.status}.`,
    problem,
  );
}

/** The management API, as one credential sees them. */
export class Client {
  readonly #credential: string;
  readonly #events = new EventTarget();

  constructor(credential: string) {
    this.#credential = credential;
  }

  /** Returns the function that ends the subscription. */
  on(occurrence: Occurrence, listener: () => void): () => void {
    this.#events.addEventListener(occurrence, listener);
    return () => this.#events.removeEventListener(occurrence, listener);
  }

  async read<Answer>(path: string): Promise<Answer> {
    return (await (await this.send("GET", path)).json()) as Answer;
  }

  async write(
    method: string,
    path: string,
    body?: object,
    extraHeaders?: HeadersInit,
  ): Promise<Response> {
    try {
      return await this.send(method, path, body, extraHeaders);
    } finally {
      // A write that failed may have met a state that the page does not show yet.
      this.#events.dispatchEvent(new Event("changed"));
    }
  }

  /** Deletes what is at `path`, and says whether it was still there. */
  remove(path: string): Promise<boolean> {
    return this.write("DELETE", path).then(
      () => true,
      (error: ApiError) => error.status !== 404 && Promise.reject(error),
    );
  }

  async send(
    method: string,
    path: string,
    body?: object,
    extraHeaders?: HeadersInit,
  ): Promise<Response> {
    const headers = new Headers(extraHeaders);
    headers.set("authorization", `Bearer ${this.#credential}`);
    if (body) headers.set("content-type", "application/json");
    const response = await fetch(PREFIX + path, {
      method,
      headers,
      body: JSON.stringify(body),
      credentials: "omit",
      signal: AbortSignal.timeout(TIMEOUT_MS),
    }).catch(() => {
      throw new ApiError(
        0,
        method === "GET" ? NO_ANSWER : `${NO_ANSWER} It may have made the change.`,
      );
    });
    if (response.status === 401) this.#events.dispatchEvent(new Event("rejected"));
    if (!response.ok) throw await errorOf(response);
    return response;
  }
}

export const ClientContext = createContext<Client | undefined>(undefined);

export function useClient(): Client {
  const client = useContext(ClientContext);
  if (!client) throw new Error("Nobody is signed in.");
  return client;
}
