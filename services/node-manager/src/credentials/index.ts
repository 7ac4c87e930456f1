export { type Credentials, createCredentials, credentialSettings } from "./credentials.ts";
