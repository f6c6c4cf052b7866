export { type Identity, signToken } from "../../../cli/sign-token.ts";
