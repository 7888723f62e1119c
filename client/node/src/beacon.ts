import { randomBytes } from "node:crypto";
import { type AddressInfo, createServer } from "node:net";

/**
 * A loopback port that answers with a nonce. Once it refuses connections, a broker on this host
 * knows that the client is dead, and frees its locks. It does not keep the process alive.
 */
export class Beacon {
  readonly #nonce = randomBytes(16).toString("hex");
  readonly #server = createServer((socket) => {
    socket.on("error", () => {}).end(this.#nonce, () => socket.destroy());
  }).unref();

  /** For the metadata `lockbroker-proof`; undefined if no port could be opened. */
  readonly proof = new Promise<string | undefined>((resolve) => {
    this.#server.on("error", () => resolve(undefined));
    // Without `exclusive`, a cluster's primary would own the port, and outlive this worker.
    this.#server.listen({ host: "127.0.0.1", port: 0, exclusive: true }, () => {
      resolve(`${(this.#server.address() as AddressInfo).port}:${this.#nonce}`);
    });
  });

  close(): void {
    this.#server.close();
  }
}
