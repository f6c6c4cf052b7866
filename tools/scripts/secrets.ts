// Runs after `npm ci`, so that plain `npx wrangler dev` finds its secrets too.
import { ensureDevSecrets } from "./lib/secrets.ts";

ensureDevSecrets();
