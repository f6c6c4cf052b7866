import { useEffect, useState } from "preact/hooks";

function readSegments(): string[] {
  try {
    return location.hash.split("/").slice(1).map(decodeURIComponent);
  } catch {
    return [];
  }
}

/** The segments of the address after `#/`. */
export function useRoute(): string[] {
  const [segments, setSegments] = useState(readSegments);
  useEffect(() => {
    const update = (): void => setSegments(readSegments());
    addEventListener("hashchange", update);
    return () => removeEventListener("hashchange", update);
  }, []);
  return segments;
}
