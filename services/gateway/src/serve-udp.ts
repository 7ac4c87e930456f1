import { createSocket, type RemoteInfo, type Socket } from "node:dgram";
import type { Decider, Flow } from "#policy/decision";
import { EgressProtocol } from "#proto/events/v1/egress_pb";
import type { UdpFlowsAnswer_Flow } from "#proto/gateway/v1/link_pb";
import { type Gate, targetOf } from "./gate.ts";
import { LIMITS } from "./limits.ts";
import type { NodeLink } from "./link/node-link.ts";
import type { Pass } from "./pass.ts";
import { overLimit, protocolFault, toRefusal } from "./refusal.ts";

/** Below the 30 s after which the kernel may give a flow's source port to another flow. */
const IDLE_MS = 25_000;
const MAX_WAITING = 8;

interface UdpFlow {
  idle: NodeJS.Timeout;
  /** Datagrams that wait for the destination, or for the socket to it. */
  waiting: Buffer[];
  pass?: Pass;
  upstream?: Socket;
  /** The flow stays refused for as long as this is in force. */
  refusedBy?: Decider;
}

/**
 * Relays UDP under address rules. The node-manager says where a source port was bound for. That same address is
 * decided on and dialled, so a wrong answer could misdirect a datagram but never get one past the policy.
 */
export function serveUdp({ gate, link }: { gate: Gate; link: NodeLink }, guest: Socket): void {
  const flows = new Map<number, UdpFlow>();
  const listFlows = shareLookups(link);

  async function open(entry: UdpFlow, from: RemoteInfo, forget: () => void): Promise<void> {
    const known = (await listFlows()).find(({ sourcePort }) => sourcePort === from.port);
    if (!known || flows.get(from.port) !== entry) return forget();
    const flow: Flow = { protocol: "udp", address: known.address, port: known.port };
    try {
      if (gate.worker.proxy) throw protocolFault("udp", "all traffic goes through an HTTP proxy, which carries no UDP");
      entry.pass = gate.admit(flow);
    } catch (error) {
      gate.refuse(targetOf(flow), toRefusal(error));
      entry.refusedBy = gate.decider;
      entry.waiting = [];
      return;
    }
    gate.recorder.record(targetOf(flow), entry.pass.permit);
    const upstream = createSocket("udp4").on("error", () => {});
    entry.pass.onEnd(() => {
      upstream.close();
      forget();
    });
    upstream.on("message", (datagram) => {
      entry.idle.refresh();
      gate.recorder.noteActivity();
      if (guest.getSendQueueCount() < MAX_WAITING) guest.send(datagram, from.port, from.address, () => {});
    });
    // Connected, so that nobody else can send to the guest through it.
    upstream.once("connect", () => {
      entry.upstream = upstream;
      for (const datagram of entry.waiting.splice(0)) upstream.send(datagram, () => {});
    });
    upstream.connect(known.port, known.address);
  }

  function start(from: RemoteInfo): UdpFlow {
    const forget = (): void => {
      clearTimeout(entry.idle);
      if (flows.get(from.port) === entry) flows.delete(from.port);
      entry.pass?.end();
    };
    const entry: UdpFlow = { idle: setTimeout(forget, IDLE_MS), waiting: [] };
    flows.set(from.port, entry);
    open(entry, from, forget).catch(forget);
    return entry;
  }

  guest.on("error", () => {});
  guest.on("message", (datagram, from) => {
    if (from.port === 0) return;
    let entry = flows.get(from.port);
    if (!entry && flows.size >= LIMITS.udpFlows)
      return gate.refuse({ protocol: EgressProtocol.UDP }, overLimit("udp-flows", LIMITS.udpFlows));
    if (entry?.refusedBy === gate.decider) return;
    if (!entry || entry.refusedBy) entry = start(from);
    entry.idle.refresh();
    gate.recorder.noteActivity();
    if (!entry.upstream) entry.waiting.length < MAX_WAITING && entry.waiting.push(datagram);
    else if (entry.upstream.getSendQueueCount() < MAX_WAITING) entry.upstream.send(datagram, () => {});
  });
}

/** One question at a time. Each caller gets an answer that was asked for after its call. */
function shareLookups(link: NodeLink): () => Promise<UdpFlowsAnswer_Flow[]> {
  let last: Promise<unknown> = Promise.resolve();
  let next: Promise<UdpFlowsAnswer_Flow[]> | undefined;
  return () => {
    next ??= last.then(async () => {
      next = undefined;
      const answer = await link.ask({ case: "udpFlows", value: {} });
      return answer.case === "udpFlows" ? answer.value.flows : [];
    });
    last = next;
    return next;
  };
}
