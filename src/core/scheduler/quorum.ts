/**
 * How many tenants must meet trouble, with no success between, for it to be the upstream's. Until
 * then it may be of their own making, and holds back only them.
 */
export const QUORUM = 3;

/** The most tenants that are held back on their own. Beyond it, the one troubled longest ago is let go. */
export const HELD_TENANTS_MAX = 1024;
