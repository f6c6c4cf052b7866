/** Codes that blame the provider account and not the request. */
const CODES = [
  // OpenAI, Azure and compatible servers
  "insufficient_quota",
  "credit_balance_exhausted",
  "(?:organization|project)_spend_limit_exceeded",
  "organization_usage_limit_exceeded",
  "billing_(?:hard_limit_reached|not_active)",
  "account_deactivated",
  "access_terminated",
  "invalid_api_key",
  "unsupported_country_region_territory",
  "AuthenticationTypeDisabled",
  "exceeded_current_quota_error",
  "Arrearage",
  // Anthropic
  "enforced_spend_limit_reached",
  "billing_error",
  // Google
  "API_KEY_[A-Z_]+",
  "(?:SERVICE|BILLING)_DISABLED",
  "CONSUMER_(?:SUSPENDED|INVALID)",
  "ACCESS_TOKEN_SCOPE_INSUFFICIENT",
];

/** How such an error's message begins, where it has no code of its own. */
const MESSAGES = [
  // Anthropic
  "Your credit balance is too low",
  "You have reached your specified (?:workspace )?API usage limits",
  "This organization has been disabled",
  // Google
  "API [Kk]ey (?:not valid|not found|expired)",
  "Your API key was reported as leaked",
  "Permission denied: Consumer '",
  "Your prepayment credits are depleted",
  "Your (?:project|billing account) has exceeded its (?:monthly )?spending cap",
  "User location is not supported",
  // xAI and OpenRouter
  "Incorrect API key provided",
  "Your team [\\w-]+ has either used all available credits",
  "Key limit exceeded",
];

const CODE = `"(?:${CODES.join("|")})"`;
const MESSAGE = `"(?:message|error)"\\s*:\\s*"(?:${MESSAGES.join("|")})`;
const ANYWHERE = new RegExp(`${CODE}|${MESSAGE}`);
/** Finds an account error only where a code belongs, as a 400 may quote the caller's own words. */
const IN_PLACE = new RegExp(`"(?:code|type|reason|error_code)"\\s*:\\s*${CODE}|${MESSAGE}`);

/** Whether the start of a 429's body says that the account cannot pay, which no wait cures. */
export function isAboutBilling(bodyStart: string): boolean {
  return ANYWHERE.test(bodyStart);
}

/** Whether only its body can tell an error of this status from the caller's own mistake. */
export function mayBlameAccount(status: number): boolean {
  return status === 400 || status === 403;
}

/** Whether an LLM provider has refused the account that it was called with. */
export function isAccountError(status: number, bodyStart: string): boolean {
  return status === 401 || status === 402 || (mayBlameAccount(status) && IN_PLACE.test(bodyStart));
}
