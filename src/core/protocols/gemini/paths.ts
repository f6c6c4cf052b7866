import {
  decodeName,
  encodeName,
  endpointPattern,
  SEGMENT,
  VERTEX_LOCATION,
  type ModelInPath,
} from "../llm/paths.ts";

/** Google's and other publishers' models, tuned models, and Vertex AI's endpoints. */
const COLLECTION = `(?:publishers/${SEGMENT}/)?models|tunedModels|endpoints`;
const CALL = endpointPattern(`(${VERTEX_LOCATION})?/(${COLLECTION})/(${SEGMENT}):(\\w+)`);
const CATALOG = endpointPattern(`(?:${VERTEX_LOCATION})?/(${COLLECTION})(?:/(${SEGMENT}))?`);

/** The name that a policy uses for a resource: `publishers/meta/models/m` is `meta/m`, and Google's own is `m`. */
export function modelOfResource(resource: string): string {
  return resource
    .replace(/^projects\/[^/]+\/locations\/[^/]+\//, "")
    .replace(/^(?:publishers\/google\/)?models\//, "")
    .replace(/^publishers\/([^/]+)\/models\//, "$1/");
}

/**
 * The resource for a policy's name of a model. `ownCollection` is where the path keeps Google's own
 * models.
 */
export function resourceOf(model: string, ownCollection: string): string {
  const [first = "", ...rest] = modelOfResource(model).split("/").map(encodeName);
  if (rest.length === 0) return `${ownCollection}/${first}`;
  const isCollection = first === "tunedModels" || first === "endpoints";
  return `${isCollection ? first : `publishers/${first}/models`}/${rest.join("%2F")}`;
}

/**
 * The model that a path names, if plainly. An escaped slash could end a name early, and another
 * publisher could pose as a collection.
 */
function modelIn(collection: string, segment: string): string | undefined {
  const isPlain = !/%2f|^publishers\/(?:tunedModels|endpoints)\//i.test(`${collection}/${segment}`);
  const resource = isPlain ? decodeName(`${collection}/${segment}`) : undefined;
  return resource && modelOfResource(resource);
}

interface Call {
  readonly inPath: ModelInPath;
  readonly method: string;
  readonly isVertex: boolean;
}

/** The model and the method that a POST calls. */
export function callOf(path: string): Call | undefined {
  const [, location, collection = "", segment = "", method] = CALL.exec(path) ?? [];
  const model = modelIn(collection, segment);
  if (method === undefined || model === undefined) return undefined;
  const start = path.slice(0, -`${collection}/${segment}:${method}`.length);
  const isVertex = location !== undefined || collection.startsWith("publishers/");
  const own = isVertex ? "publishers/google/models" : "models";
  const withModel = (other: string): string => `${start}${resourceOf(other, own)}:${method}`;
  return { inPath: { model, withModel }, method, isVertex };
}

/** What a GET of models asks for. After a colon, the path would name a method. */
export function catalogOf(path: string): { model?: string } | undefined {
  const [, collection, segment] = CATALOG.exec(path) ?? [];
  if (collection === undefined || collection === "endpoints") return undefined;
  if (segment === undefined) return {};
  const model = modelIn(collection, segment);
  return model === undefined || model.includes(":") ? undefined : { model };
}
