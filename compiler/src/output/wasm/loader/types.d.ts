/** Dense and row-major, as in onnxruntime-web, whose `Tensor` serves too. Types under 8 bits are packed. */
export interface Tensor<Type extends string = string, Data = Elements> {
  readonly type: Type;
  readonly data: Data;
  readonly dims: readonly number[];
}

export type Elements = (ArrayBufferView & ArrayLike<number | bigint>) | readonly string[];

/** A `Float16Array` where the engine has that, and else the bits in a `Uint16Array`. An input may be either. */
export type Halves = ArrayBufferView & ArrayLike<number>;

/** Where a file comes from. In Node, a string may be a path. */
export type Source = string | URL | Response | Blob | ArrayBuffer | ArrayBufferView | Promise<Response | Blob | ArrayBuffer | ArrayBufferView>;

export interface LoadOptions {
  /** The `.wasm` file. The default is the one beside the loader. */
  source?: Source;
  /** The weights file of a model that was compiled with `--weights`. The default is where olc wrote it. */
  weights?: Source;
  /** Is told how many bytes have arrived, of both files together. */
  onProgress?: (progress: { loaded: number; total: number }) => void;
  signal?: AbortSignal;
  /**
   * The calling one included; 0 is one for each core. The default is up to 4 in a browser, and 1 in Node or if
   * the model has no work to share. A page that is not cross-origin isolated gets 1.
   */
  threads?: number;
  /** The variant of the code to run, such as `simd128`. The default is the best that the engine has. */
  cpu?: string;
  /** The most bytes that the memory may grow to, the weights included. The default is 4 GiB. */
  maxMemory?: number;
}

export interface RunOptions {
  /** Decides what random operators give. The default is 0. */
  seed?: number | bigint;
}

export interface Port {
  name: string;
  /** ONNX's `TensorProto.DataType`. */
  dtype: number;
  /** An open dimension is a string. */
  shape: (number | string)[];
  [key: string]: unknown;
}

/** What the C interface's `NAME_describe` gives. */
export interface Description {
  inputs: Port[];
  outputs: Port[];
  declared?: { inputs: { name: string; value?: string }[] };
  [key: string]: unknown;
}

export interface Session {
  readonly inputNames: readonly (keyof Inputs)[];
  readonly outputNames: readonly (keyof Outputs)[];
  /** The variant of the code that runs. */
  readonly cpu: string;
  readonly threads: number;
  readonly description: Description;
  /** Runs the model on the calling thread and the session's workers. The outputs are copies, which the caller owns. */
  run(feeds: Inputs, options?: RunOptions): Promise<Outputs>;
  run<Name extends keyof Outputs>(feeds: Inputs, fetches: readonly Name[] | Record<Name, null>, options?: RunOptions): Promise<Pick<Outputs, Name>>;
  /** Ends the workers, and lets the memory be collected. */
  release(): Promise<void>;
}

export function load(options?: LoadOptions): Promise<Session>;
