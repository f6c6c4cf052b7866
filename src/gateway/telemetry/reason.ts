const REASON_CHARS_MAX = 300;
const QUOTED_OR_WORD = /"(?:[^"\\]|\\.)*"?|[^\s"]+/g;
/** A field, such as `messages[0].role`. No token or key of the gateway's is as short. */
const QUOTED_NAME = /^"[a-z_$][\w.[\]]{0,39}"$/i;
const PATH_OR_TOKEN = /^\W?\/.|:\/\/|[\w-]{41}/;

/** A refusal's message for the log. Of what it repeats of the request, only the names of fields stay. */
export function loggableReason(message: string): string {
  return message
    .replace(QUOTED_OR_WORD, (part) => {
      if (part.startsWith('"')) return QUOTED_NAME.test(part) ? part : '"…"';
      return PATH_OR_TOKEN.test(part) ? "…" : part;
    })
    .slice(0, REASON_CHARS_MAX);
}
