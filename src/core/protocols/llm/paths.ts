/** A name that fills one segment of a path. */
export const SEGMENT = String.raw`(?:[\w.:@~+!$&'()*,=-]|%[\da-fA-F]{2})+`;

/** What Vertex AI puts before a model's name. */
export const VERTEX_LOCATION = `/projects/${SEGMENT}/locations/${SEGMENT}`;

/** Matches the end of a path, where it directly follows the API's root. */
export function endpointPattern(ending: string): RegExp {
  return new RegExp(`(?:^|/v\\d\\w*|/openai)${ending}$`);
}

/** A name without its escapes, unless one is broken or a server could undo another. */
export function decodeName(written: string): string | undefined {
  try {
    const name = decodeURIComponent(written);
    return /[%\\\p{Cc}]/u.test(name) ? undefined : name;
  } catch {
    return undefined;
  }
}

/** Escapes a model's name for a path. Providers write `:` and `@` in a model's name as they are. */
export function encodeName(name: string): string {
  return encodeURIComponent(name).replaceAll("%3A", ":").replaceAll("%40", "@");
}

/** A model that the path names, which then counts whatever the body says. */
export interface ModelInPath {
  readonly model: string;
  /** The request's path, with another model in it. */
  withModel(model: string): string;
}

/** The model in a path that ends with `segment` and then `ending`. An escaped slash could end it early. */
export function modelInPath(
  path: string,
  segment: string,
  ending: string,
): ModelInPath | undefined {
  const model = decodeName(segment);
  if (model === undefined || model.includes("/")) return undefined;
  const start = path.slice(0, -(segment + ending).length);
  return { model, withModel: (other) => start + encodeName(other) + ending };
}

const MODELS = endpointPattern(`/models((?:/${SEGMENT}){0,8})`);

/**
 * What a GET of OpenAI's or Anthropic's models asks for. Their names may hold slashes, escaped or
 * not.
 */
export function catalogOf(path: string): { model?: string } | undefined {
  const written = MODELS.exec(path)?.[1];
  if (written === "") return {};
  const model = written && decodeName(written.slice(1));
  // Google keeps the results of long jobs under their model's path.
  return model && !/\/operations\b/i.test(model) ? { model } : undefined;
}
