/**
 * Trouble is the upstream's once this many tenants have met it with no success between. Until then
 * it may be of their own making, and holds back only them.
 */
export const QUORUM = 3;

/** The most tenants that are held back on their own. Beyond it, the one troubled longest ago is let go. */
export const HELD_TENANTS_MAX = 1024;
