/*
 * The four algorithms, worked out from the whole history of `{ atMs, amount }` every time. They
 * share no code with the product. A refund is an edit to the history.
 */

/** What the window of `nowMs` has spent. Each window begins with what did not fit into the last. */
function spentInWindow({ capacity, period }, charges, nowMs) {
  let [window, spent] = [0, 0];
  for (const { atMs, amount } of [...charges, { atMs: nowMs, amount: 0 }]) {
    const next = Math.floor(atMs / period.ms);
    spent = Math.max(0, spent - (next - window) * capacity) + amount;
    window = next;
  }
  return spent;
}

/** What is spent in the last `spanMs`. An excess over a reservation counts from when there is room for it. */
function spentInSpan({ capacity }, charges, nowMs, spanMs) {
  const log = [];
  const countingAt = (atMs) => log.filter((it) => it.atMs + spanMs > atMs);
  const total = (entries) => entries.reduce((sum, it) => sum + it.amount, 0);
  for (const charge of charges) {
    if (!charge.isExcess) log.push(charge);
    for (let { atMs, amount } = charge; charge.isExcess && amount > 0;) {
      const fitting = Math.min(amount, Math.max(0, capacity - total(countingAt(atMs))));
      log.push({ atMs, amount: fitting });
      amount -= fitting;
      atMs =
        Math.min(...countingAt(atMs).map((it) => (it.amount > 0 ? it.atMs : Infinity))) + spanMs;
    }
  }
  return total(countingAt(nowMs));
}

/** The work left in a queue that serves the charges at the rate, in 1/amount of a millisecond. */
function backlog({ amount, period }, charges, nowMs) {
  let doneAt = 0;
  for (const charge of charges) {
    doneAt = Math.max(doneAt, charge.atMs * amount) + charge.amount * period.ms;
  }
  return Math.max(0, doneAt - nowMs * amount);
}

/** With `lateMs`, a sliding window returns spend that much later. */
export function naiveSpent(rate, charges, nowMs, lateMs = 0) {
  const { ms } = rate.period;
  switch (rate.algorithm) {
    case "fixed-window":
      return spentInWindow(rate, charges, nowMs);
    case "sliding-window":
      return spentInSpan(rate, charges, nowMs, Math.ceil(ms + lateMs));
    default:
      return Math.ceil(backlog(rate, charges, nowMs) / ms);
  }
}

export function naiveRemaining(rate, charges, nowMs, lateMs = 0) {
  if (rate.algorithm !== "leaky-bucket") {
    return Math.max(0, rate.capacity - naiveSpent(rate, charges, nowMs, lateMs));
  }
  const queued = backlog(rate, charges, nowMs);
  const room = rate.delayMsMax * rate.amount - queued;
  // The last to join finds the room all but gone.
  return room < 0 ? 0 : Math.floor(room / rate.period.ms) + 1;
}

export function naiveDelayMs(rate, charges, nowMs) {
  const isPaced = rate.algorithm === "leaky-bucket";
  return isPaced ? Math.ceil(backlog(rate, charges, nowMs) / rate.amount) : 0;
}
