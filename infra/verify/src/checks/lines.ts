// Ordinary requests and packets, as shell lines for a guest.
import packet, { type Packet, type RecordType } from "dns-packet";

export function curl(args: string): string {
  return `curl -sS --max-time 300 ${args}`;
}

/** Asks for a WebSocket. Without a key, the server refuses it and the line ends; with one, it runs until it is closed. */
export function upgrade(url: string, key = ""): string {
  const headers = [
    "Connection: Upgrade",
    "Upgrade: websocket",
    "Sec-WebSocket-Version: 13",
    `Sec-WebSocket-Key: ${key}`,
  ];
  return curl(`--http1.1 ${headers.map((header) => `-H '${header}'`).join(" ")} ${url}`);
}

export function get(host: string, headers = ""): string {
  return `GET / HTTP/1.1\r\nHost: ${host}\r\n${headers}\r\n`;
}

/** Sends bytes in one write to "tcp/ADDRESS/PORT" or "udp/…". Over TCP it waits for the first byte of a reply. */
export function send(to: string, bytes: string | Buffer, beforeSending = ":"): string {
  const escaped = Buffer.from(bytes).toString("hex").replace(/../g, "\\x$&");
  const wait = to.startsWith("tcp") ? "read -t 300 -n1 <&3" : ":";
  return `bash -c 'printf "${escaped}" >message; exec 3<>/dev/${to} && ${beforeSending} && cat message >&3 && ${wait}'`;
}

function query(name: string, type: RecordType): Packet {
  return { type: "query", id: 7, questions: [{ name, type }] };
}

export function lookUp(transport: "udp" | "tcp", server: string, name: string): string {
  return send(
    `${transport}/${server}/53`,
    (transport === "udp" ? packet.encode : packet.streamEncode)(query(name, "TXT")),
  );
}

export function answer(server: string, name: string, data: string): string {
  const reply: Packet = { ...query(name, "A"), type: "response", answers: [{ name, type: "A", data }] };
  return send(`udp/${server}/53`, packet.encode(reply));
}

/** One datagram to port 7, written to the link as a frame. */
export function frame({ from, to, macs, tag = "" }: { from: string; to: string; macs: string; tag?: string }): string {
  const addresses = Buffer.from(`${from}.${to}`.split(".").map(Number));
  const header = Buffer.concat([Buffer.from("450000200000000040110000", "hex"), addresses]);
  let sum = 0;
  for (let at = 0; at < header.length; at += 2) sum += header.readUInt16BE(at);
  header.writeUInt16BE(0xffff - (sum % 0xffff), 10);
  const hex = `${macs.replaceAll(":", "")}${tag}0800${header.toString("hex")}9c400007000c000070696e67`;
  const script = `import socket as s; link = s.socket(s.AF_PACKET, s.SOCK_RAW); link.bind(("eth0", 0)); link.send(bytes.fromhex("${hex}"))`;
  return `python3 -S -c '${script}'`;
}
