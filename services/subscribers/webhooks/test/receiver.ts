import { buffer } from "node:stream/consumers";
import { Webhook } from "standardwebhooks";
import { eventually } from "#testbed";
import type { Internet } from "#testbed/internet";

/** An endpoint at a name of the fixture internet. `answer` can be replaced at any time. */
export function addReceiver(internet: Internet, host: string) {
  const receiver = {
    url: `https://${host}/hook?token=a-private-word`,
    requests: [],
    answer: (response, _message) => void response.writeHead(204).end(),
    /** Each request's message, as the specification's verifier gives it. It throws at a bad signature. */
    verified: (secret: string, from = 0) =>
      receiver.requests.slice(from).map(({ body, headers }) => new Webhook(secret).verify(body, headers)),
    waitFor: (count: number) => eventually(() => receiver.requests.length >= count, { timeoutMs: 60_000 }),
  };
  internet.handlers.set(host, async (request, response) => {
    const body = await buffer(request);
    receiver.requests.push({ body, headers: request.headers, url: request.url });
    receiver.answer(response, JSON.parse(String(body)));
  });
  return receiver;
}
