function shuffled<Item>(items: Item[]): Item[] {
  return items
    .map((item) => ({ item, rank: Math.random() }))
    .sort((a, b) => a.rank - b.rank)
    .map(({ item }) => item);
}

/** Measures every subject once a round, in a new order each time, so that none is always last. */
export async function shuffledRounds<Name extends string, Subject, Result>(
  subjects: Record<Name, Subject>,
  rounds: number,
  measure: (subject: Subject) => Result | Promise<Result>,
): Promise<Record<Name, Result>[]> {
  const results: Record<Name, Result>[] = [];
  while (results.length < rounds) {
    const round = {} as Record<Name, Result>;
    for (const name of shuffled(Object.keys(subjects) as Name[])) {
      round[name] = await measure(subjects[name]);
    }
    results.push(round);
  }
  return results;
}
