/** The secret of each role that may call the operator's routes, or some of them. */
export const ROLE_SECRETS = {
  operator: "ADMIN_TOKEN",
  billing: "BILLING_TOKEN",
  metrics: "METRICS_TOKEN",
  service: "SERVICE_TOKEN",
} as const;

export type Role = keyof typeof ROLE_SECRETS;

export const ROLES = Object.keys(ROLE_SECRETS) as Role[];
