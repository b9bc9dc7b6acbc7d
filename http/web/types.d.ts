// The types of harecast.js, which tsc checks against them.

/** Opens a connection to the bridge at `url` (with its path prefix, if it has one). */
export function connect(url: string | URL, options?: Options): Client;

export interface Options {
  /** `auto`, the default, is WebSocket, with long polling while that is blocked. */
  transport?: 'auto' | 'websocket' | 'poll';
  /**
   * A JWT, or a function that is called for the first one and whenever the bridge refuses
   * the last. With cookies, the function renews the cookie and returns nothing. `null` means logged out.
   */
  token?: string | (() => Token | Promise<Token>);
  /** The bridge's `heartbeat` in milliseconds; 20,000 by default. */
  heartbeat?: number;
  /** The WebSocket class, where there is no global one. */
  WebSocket?: new (url: string) => any;
}

export type Token = string | null | void;

export type State = 'connecting' | 'open' | 'closed';

export interface Client {
  readonly state: State;
  /** What carries the subscriptions while the state is `open`. */
  readonly transport?: 'websocket' | 'poll';
  /** Hears the connection's events and those of every subscription. */
  on<Type extends keyof ClientEvents>(
    type: Type,
    listener: (event: ClientEvents[Type], subscription?: Subscription) => unknown,
  ): Client;
  /** Calls `handler` with every message that matches, once and in order. */
  subscribe<Data = any>(
    topic: string | string[],
    handler: (message: Message<Data>, subscription: Subscription) => unknown,
    options?: SubscribeOptions,
  ): Subscription;
  /** The newest matching messages of one feed. */
  history<Data = any>(topic: string | string[], options?: HistoryOptions): Promise<Page<Data>>;
  /** Calls the token function now. For another user, private subscriptions start again. */
  refreshToken(): Promise<void>;
  /** Publishes `data` as JSON; resolves once the broker has confirmed it. */
  publish(topic: string, data: unknown): Promise<void>;
  /** Publishes `data` and resolves to the reply: parsed JSON, a string or a Uint8Array. */
  request<Reply = any>(topic: string, data: unknown, options?: { /** In seconds. */ timeout?: number }): Promise<Reply>;
  close(): void;
}

export interface SubscribeOptions {
  /** First the last value of every matching key. */
  snapshot?: boolean;
  /** First this many of the last matching messages. */
  recent?: number;
  /** First the matching messages since then: a duration such as `'1h'`, or a time. Implies `time`. */
  since?: string | Date;
  /** Gives each message its `time`. */
  time?: boolean;
  /** At most one message for each key in this many milliseconds. */
  latest?: number;
  /** Only messages that meet these conditions, such as `'data.amount>=100'`, or `'region:north'` for a header. */
  where?: string | string[];
  /** On a work feed: how many messages it may hold unacknowledged; 10 by default. */
  prefetch?: number;
  /** Go on after an earlier subscription's `cursor`. */
  cursor?: string;
}

export interface HistoryOptions extends Pick<SubscribeOptions, 'where'> {
  /** The most messages in a page; 50 by default. */
  limit?: number;
  /** The `before` of a later page. */
  before?: string;
}

export interface Page<Data = any> {
  /** Oldest first. */
  events: (Message<Data> & { time: number })[];
  /** A subscription from the first page's cursor goes on with no hole or repeat. */
  cursor: string;
  /** Absent on the last page. */
  before?: string;
  /** On the last page: older messages have left the history. */
  partial?: true;
  /** The page before this one, or null if this is the last. */
  older(): Promise<Page<Data> | null>;
}

export interface Subscription {
  /** The place after the last batch of messages that was handled in full. */
  cursor?: string;
  /** It is connected, and has had all that it missed. */
  live: boolean;
  /** From `ready` on: its messages are the same for everybody, so a change of user leaves it alone. */
  public?: boolean;
  on<Type extends keyof Events>(
    type: Type,
    listener: (event: Events[Type], subscription: Subscription) => unknown,
  ): Subscription;
  close(): void;
}

export interface Message<Data = any> {
  topic: string;
  /** An integer that a number cannot hold is a string of its digits. */
  data: Data;
  headers?: Record<string, unknown>;
  properties?: Record<string, unknown>;
  /** When it arrived, in milliseconds since 1970. Only with the option `time` or `since`. */
  time?: number;
  encoding?: 'base64';
  snapshot?: true;
  /** The key was deleted, or its value no longer passes `where`. */
  removed?: true;
  /** A last value that may be out of date. */
  stale?: true;
  /** In place of `data`, for a body that is past the bridge's `max_message`, or that the feed cannot read. */
  error?: 'too_large' | 'unreadable';
  /** On a work feed: says that the message is dealt with. Rejects if it has gone to another subscriber. */
  ack?(): Promise<void>;
}

export interface Failure extends Error {
  /** The bridge's error code, `disconnected` or `logged_out`; absent on what a handler threw. */
  code?: string;
}

export interface Events {
  /** The snapshot or the recent messages are complete: at the start, and after each gap. */
  ready: { type: 'ready'; /** The snapshot may lack keys, or `since` messages. */ partial?: true };
  /** Messages may have been missed; discard what you hold of that feed. */
  gap: { type: 'gap'; feed: string; reason: 'expired' | 'slow' | 'reset' | 'user' };
  /** The subscription's `live` has changed. */
  live: boolean;
  /** A feed lost its broker, or has it again. */
  status: { type: 'status'; feed: string; up: boolean };
  /** Something failed, and the client carries on. */
  error: Failure;
  /** The bridge refused or ended the subscription for good. */
  closed: Failure;
}

export interface ClientEvents extends Events {
  state: State;
  /** The user has changed, logged in or logged out. */
  user: { loggedIn: boolean };
}

// The rest is internal to harecast.js.

/** Any object that the bridge sends: a batch, an event, a reply or a refusal. */
export interface Answer {
  id?: string;
  events?: Answer[];
  cursor?: string;
  type?: string;
  feed?: string;
  reason?: string;
  public?: boolean;
  data?: any;
  encoding?: string;
  tag?: string;
  ack?(): Promise<void>;
  error?: string;
  message?: string;
}

/** The client's own record of a subscription; `handle` is the application's. */
export interface SubscriptionState {
  id: string;
  topic: string | string[];
  handler: Handler;
  options: SubscribeOptions;
  handle: Subscription;
  listeners: Listener[];
  /** Refusals since its last event. */
  refusals: number;
  /** One of those was `forbidden`. */
  wasForbidden?: boolean;
  /** Set while it waits to ask again after a refusal. */
  retryTimer?: Timer;
  /** The application has heard `ready` since the last gap. */
  isReady?: boolean;
}

export type Handler = (event: any, subscription: any) => unknown;
export type Listener = [type: string, handler: Handler];
export type Resolve = (answer: Answer) => void;
export type Outgoing = { data?: unknown; [parameter: string]: any };
/** One result of the token function. */
export type TokenPromise = Promise<Token>;
export type Timer = ReturnType<typeof setTimeout> | undefined;
