import { request } from "node:http";
import { text } from "node:stream/consumers";

/** The status and the body. */
export function send(
  url: string,
  { method = "GET", path = "/", headers = {}, body = undefined, signal = undefined },
): Promise<string> {
  const given = Object.fromEntries(Object.entries(headers).filter(([, value]) => value !== undefined));
  return new Promise((resolve, reject) => {
    request(url, { method, path, headers: given, signal }, (response) =>
      text(response).then((answer) => resolve(`${response.statusCode} ${answer}`), reject),
    )
      .on("error", reject)
      .end(body);
  });
}

export async function connectAsE2b({ url }, key: { secret: string }, sandboxId: string) {
  const options = { method: "POST", headers: { "x-api-key": key.secret }, body: '{"timeout":600}' };
  return (await fetch(`${url}/sandboxes/${sandboxId}/connect`, options)).json();
}
