import { fromBinary } from "@bufbuild/protobuf";
import type { StreamState } from "@nats-io/jetstream";
import { EventSchema } from "#proto/events/v1/event_pb";
import type { Bus } from "./bus.ts";
import { EVENT_STREAM, ensureStreams, RECORD_STREAM } from "./streams.ts";
import { subjects } from "./subjects.ts";

interface Published {
  position: number;
  tenant: string;
  type: string;
  traceparent: string;
  data: Uint8Array;
}

/** A relay's end on JetStream. Each message names the one that it must follow, so a stream has no gap and no repeat. */
interface Sink {
  lastPosition(): Promise<number>;
  publish(records: Published[]): Promise<void>;
}

/** An event's sequence number in the stream is its position in the log, so the last one is the only cursor. */
export function createEventSink(bus: Bus): Sink {
  return {
    lastPosition: async () => (await stateOf(bus, EVENT_STREAM)).last_seq,
    async publish(records) {
      const sent = records.map(({ position, tenant, type, traceparent, data }) => {
        const event = { ...fromBinary(EventSchema, data), position: BigInt(position) };
        return bus.publish(subjects.events(tenant, type), event, {
          traceparent,
          expect: { lastSequence: position - 1 },
        });
      });
      await Promise.all(sent);
    },
  };
}

/** Old records expire, so a rebuilt stream starts later than 1, and the cursor is in its last message. */
export function createRecordSink(bus: Bus): Sink {
  let sequence = 0;
  return {
    async lastPosition() {
      const { last_seq: seq, messages } = await stateOf(bus, RECORD_STREAM);
      sequence = seq;
      if (messages === 0) return 0;
      const last = await bus.manager.streams.getMessage(RECORD_STREAM, { seq });
      return last ? Number(fromBinary(EventSchema, last.data).recordPosition) : 0;
    },
    async publish(records) {
      const sent = records.map(({ position, tenant, type, data }) => {
        const event = { ...fromBinary(EventSchema, data), recordPosition: BigInt(position) };
        return bus.publish(subjects.records(tenant, type), event, {
          traceparent: "",
          expect: { lastSequence: sequence++ },
        });
      });
      await Promise.all(sent);
    },
  };
}

async function stateOf(bus: Bus, stream: string): Promise<StreamState> {
  const info = await bus.manager.streams.info(stream).catch(async () => {
    await ensureStreams(bus.manager);
    return bus.manager.streams.info(stream);
  });
  return info.state;
}
