import { parse } from "tldts";

/** Anybody can get a name below these, though the Public Suffix List has only some of their subdomains, or none. */
const SHARED_HOSTING = [
  "amazonaws.com",
  "aliyuncs.com",
  "azure.com",
  "backblazeb2.com",
  "cloudflarestorage.com",
  "digitaloceanspaces.com",
  "googleusercontent.com",
  "linodeobjects.com",
  "nip.io",
  "sslip.io",
  "windows.net",
];

/** Why strangers can own names below a domain. Undefined if it has one owner, as far as is known. */
export function whyShared(domain: string): string | undefined {
  const { publicSuffix, isPrivate } = parse(`any.${domain}`, { allowPrivateDomains: true, extractHostname: false });
  const isSuffix = publicSuffix === domain || publicSuffix === `any.${domain}`;
  if (isSuffix && !isPrivate) return "a public suffix";
  return isSuffix || SHARED_HOSTING.includes(domain) || isHostingRegion(domain) ? "shared hosting" : undefined;
}

/** Such as "eu-west-1.amazonaws.com" and "core.windows.net", which lie between a provider and its customers. */
function isHostingRegion(domain: string): boolean {
  return /^([a-z]{2}(-[a-z]+)+-\d\.amazonaws\.com|[a-z]{3}\d\.digitaloceanspaces\.com|core\.windows\.net|r2\.cloudflarestorage\.com)$/.test(
    domain,
  );
}
