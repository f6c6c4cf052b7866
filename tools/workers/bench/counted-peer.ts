import { counted, withCounts } from "./meter.ts";
import worker, * as peer from "./peer.ts";

export const DurableObjectRateLimiter = counted("Limiter", peer.DurableObjectRateLimiter);

export default withCounts(worker);
