// The messages of protocol.go, and what each JavaScript runner provides to guest.js.

interface Failure {
  kind: "exception" | "invalid-output" | "worker-exit" | "timeout";
  message: string;
  code?: string;
  stack?: string;
}

/** An integer in a message that parsing has rounded. */
interface BigIntAt {
  path: string[];
  digits: string;
}

interface RunMessage {
  type: "run";
  code: string;
  prelude?: string;
  data?: unknown;
  bigInts?: BigIntAt[];
  kept?: boolean;
}

interface ReplyMessage {
  type: "reply";
  id: number;
  value?: unknown;
  bigInts?: BigIntAt[];
  error?: { message: string; code?: string };
}

interface Host {
  /** Sends one message, as JSON. */
  send(json: string): void;
  /** Adds a line to the logs. */
  print(line: string): void;
}

/** What a prelude builds a program's globals from. */
interface Bindings {
  call(name: string, args: unknown): Promise<unknown>;
  note(name: string, text: string): void;
  format(...values: unknown[]): string;
}

type Prelude = (bindings: Bindings, data: any) => object;
