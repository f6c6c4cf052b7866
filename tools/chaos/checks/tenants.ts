import type { Target } from "../orders.ts";
import { ROUTES } from "../policy.ts";
import { markOf, meetsRevocation, objectOf, spanOf, type Call, type RunRecord } from "../record.ts";
import { CLOSE_CODES } from "../sockets/conversation.ts";
import { describeCall, groupBy, type Findings } from "./findings.ts";

/** Refusals of a tenant that asks for too much, or of an upstream that all of them fill. */
const LIMIT_CODES =
  /^(?:rate_limited|too_many_\w+|balance_exhausted|budget_held|overloaded|queue_timeout|circuit_open)$/;

function isServed({ status = 0, stream, socket, ending }: Call): boolean {
  if (socket) return Object.values(CLOSE_CODES).includes(socket.closeCode ?? 0);
  return status >= 200 && status < 300 && ending === "whole" && !stream?.errorCode;
}

function isHitByFault(record: RunRecord, call: Call): boolean {
  const targets: Target[] = [
    objectOf(call.tenant),
    { binding: "UPSTREAM", name: ROUTES[call.route].upstream },
  ];
  if (call.route === "job") targets.push({ binding: "JOBS", name: call.tenant.name });
  return record.faultsDuring(spanOf(call), ...targets).length > 0;
}

function isOwedAnswer(record: RunRecord, call: Call): boolean {
  const isWellMade = call.client === "well" && call.upstream === "well" && !meetsRevocation(call);
  return isWellMade && !isHitByFault(record, call);
}

function checkHarm(record: RunRecord, call: Call, findings: Findings): void {
  if (!isOwedAnswer(record, call)) return;
  const describe = (): string => describeCall(call);
  if (call.tenant.role === "quiet")
    findings.expect("A quiet tenant is always served", isServed(call), describe);
  else
    findings.expect(
      "No call fails for another's fault",
      isServed(call) || LIMIT_CODES.test(call.code ?? ""),
      describe,
    );
}

export function checkTenants(record: RunRecord, findings: Findings): void {
  for (const call of record.calls) {
    for (const { tenant, user } of call.visits) {
      findings.expect(
        "The upstream is told the true caller",
        tenant === call.tenant.name && user === call.user,
        () => `${describeCall(call)} came as ${tenant}/${user}`,
      );
    }
    if (
      call.mark !== undefined ||
      (isServed(call) && call.status === 200 && !call.isStream && call.upstream === "well")
    ) {
      findings.expect(
        "An answer goes to its own caller",
        call.mark === markOf(call),
        () => `${describeCall(call)} got the answer for ${call.mark}`,
      );
    }
    checkHarm(record, call, findings);
  }

  for (const { tenant, job, status } of record.peeks.filter(
    (it) => it.status > 0 && it.status < 500,
  )) {
    findings.expect(
      "Another's job is not found",
      status === 404,
      () => `${tenant.name} got ${status} for job ${job.id} of ${job.call.tenant.name}`,
    );
  }

  const attempted = record.calls.filter(
    ({ route, visits }) => route === "job" && visits.length > 0,
  );
  for (const [key, calls] of groupBy(attempted, ({ visits }) => visits[0]?.idempotencyKey)) {
    const tenants = new Set(calls.map(({ tenant }) => tenant.name));
    findings.expect(
      "No two tenants share a key at the upstream",
      tenants.size === 1,
      () => `${[...tenants].join(" and ")} came with ${key}`,
    );
  }
}
