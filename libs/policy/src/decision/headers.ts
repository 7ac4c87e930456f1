/** They describe one hop or its framing, so the gateway writes them itself and no credential may set them. */
export const HOP_HEADERS: ReadonlySet<string> = new Set([
  "connection",
  "content-length",
  "expect",
  "host",
  "http2-settings",
  "keep-alive",
  "proxy-authenticate",
  "proxy-authorization",
  "proxy-connection",
  "te",
  "trailer",
  "transfer-encoding",
  "upgrade",
]);

/** With these, a CDN or a framework would act on another host or path than the one that was checked. */
export const ROUTING_HEADERS: readonly string[] = [
  "fastly-orig-host",
  "forwarded",
  "x-forwarded-host",
  "x-forwarded-path",
  "x-forwarded-port",
  "x-forwarded-prefix",
  "x-forwarded-server",
  "x-forwarded-uri",
  "x-host",
  "x-http-host-override",
  "x-original-host",
  "x-original-uri",
  "x-original-url",
  "x-rewrite-url",
];

/** Many servers act on the method in one of these in place of the request's own. Google's clients send PATCH so. */
export const METHOD_OVERRIDE_HEADERS: ReadonlySet<string> = new Set([
  "x-http-method",
  "x-http-method-override",
  "x-method-override",
]);
