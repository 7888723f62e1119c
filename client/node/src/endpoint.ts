import { readFileSync } from "node:fs";
import {
  Client as Channel,
  type ChannelCredentials,
  type ChannelOptions,
  credentials,
  Metadata,
} from "@grpc/grpc-js";
import type { ClientOptions } from "./options.js";

const CHANNEL_OPTIONS = {
  // Each channel gets a connection of its own, so a reconnect never waits out gRPC's back-off.
  "grpc.use_local_subchannel_pool": 1,
  "grpc.enable_retries": 0,
  "grpc.enable_channelz": 0,
  "grpc.enable_http_proxy": 0,
  "grpc.service_config_disable_resolution": 1,
  "grpc.keepalive_time_ms": 30_000,
  "grpc.client_idle_timeout_ms": 60_000,
};

/** Where the broker is, and how to prove who we are. */
export class Endpoint {
  readonly address: string;
  readonly #metadata = new Metadata();
  readonly #pemPaths: (string | undefined)[] | undefined;

  constructor({
    address = process.env.LOCKBROKER_ADDRESS,
    token = process.env.LOCKBROKER_TOKEN ?? "",
    ca = process.env.LOCKBROKER_CA,
    cert = process.env.LOCKBROKER_CERT,
    key = process.env.LOCKBROKER_KEY,
    tls = false,
  }: ClientOptions) {
    this.address = address || "127.0.0.1:7379";
    const bearer = token.trim();
    if (!/^[ -~]*$/.test(bearer)) throw new TypeError("the token must be printable ASCII");
    if (bearer) this.#metadata.set("authorization", `Bearer ${bearer}`);
    if (!cert !== !key) throw new TypeError("a client certificate needs both cert and key");
    if ((tls || ca || cert) && !this.address.startsWith("unix:")) this.#pemPaths = [ca, key, cert];
    this.#credentials(); // a missing file fails here rather than at the first lock
  }

  metadata(): Metadata {
    return this.#metadata.clone();
  }

  /** Reads the PEM files anew, as they may have been rotated. */
  openChannel(options?: ChannelOptions): Channel {
    return new Channel(this.address, this.#credentials(), { ...CHANNEL_OPTIONS, ...options });
  }

  #credentials(): ChannelCredentials {
    if (!this.#pemPaths) return credentials.createInsecure();
    const [ca, key, cert] = this.#pemPaths.map((path) => (path ? readFileSync(path) : null));
    return credentials.createSsl(ca, key, cert);
  }
}
