export const captures = (text, pattern) =>
  [...text.matchAll(pattern)].map(([, capture]) => capture);

/** The text under a heading, up to the next of the same level. */
export function section(page, heading) {
  return page.split(/^## /m).find((part) => part.startsWith(`${heading}\n`)) ?? "";
}

export const policiesIn = (text) => captures(text, /^```toml\n(.*?)^```/gms);

/** Every secret that a policy names, with that name as its value. */
export function secretsOf(toml) {
  return Object.fromEntries(captures(toml, /\$\{(\w+)\}/g).map((name) => [name, name]));
}
