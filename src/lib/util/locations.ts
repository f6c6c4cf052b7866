/** Cloudflare's location hints for a Durable Object, and the region that each names. */
export const REGIONS = {
  wnam: "western North America",
  enam: "eastern North America",
  sam: "South America",
  weur: "western Europe",
  eeur: "eastern Europe",
  apac: "Asia-Pacific",
  "apac-ne": "northeast Asia-Pacific",
  "apac-se": "southeast Asia-Pacific",
  oc: "Oceania",
  afr: "Africa",
  me: "the Middle East",
};

export type LocationHint = keyof typeof REGIONS;

export const LOCATION_HINTS = Object.keys(REGIONS) as LocationHint[];
