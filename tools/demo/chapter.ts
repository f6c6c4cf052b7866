/** What a chapter plays on. Each chapter uses tenants of its own. */
export interface Stage {
  gatewayUrl: string;
  token(tenant: string): Promise<string>;
  say(line: string): void;
}

export interface Chapter {
  title: string;
  play(stage: Stage): Promise<void>;
}
