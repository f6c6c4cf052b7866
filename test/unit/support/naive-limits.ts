/*
 * The four algorithms, worked out from the whole history of `{ atMs, amount }` every time. They
 * share no code with the product. A refund is an edit to the history.
 */

/** The sum of the charges that were made at `fromMs` or later. */
function totalFrom(charges, fromMs) {
  let sum = 0;
  for (const { atMs, amount } of charges) if (atMs >= fromMs) sum += amount;
  return sum;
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
      return totalFrom(charges, nowMs - (nowMs % ms));
    case "sliding-window":
      return totalFrom(charges, nowMs + 1 - Math.ceil(ms + lateMs));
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
