// Decodes the JSON that review_data.py embeds in the page.

export const UNKNOWN_BYTE = 255;
export const NO_STAGE = -1;
export const UNKNOWN_STAGE = -2;

const ARRAY_TYPES = {
  uint8: Uint8Array,
  int16: Int16Array,
  int32: Int32Array,
  float32: Float32Array,
  float64: Float64Array,
};

async function decodeArray({ dtype, deflate }) {
  const text = atob(deflate);
  const bytes = new Uint8Array(text.length);
  for (let index = 0; index < text.length; index++) bytes[index] = text.charCodeAt(index);
  const stream = new Response(bytes).body.pipeThrough(new DecompressionStream("deflate"));
  return new ARRAY_TYPES[dtype](await new Response(stream).arrayBuffer());
}

/** Replaces every encoded array inside `parent` with a typed array. */
async function decodeArrays(parent) {
  for (const [key, value] of Object.entries(parent)) {
    if (value?.deflate) parent[key] = await decodeArray(value);
    else if (value instanceof Object) await decodeArrays(value);
  }
  return parent;
}

export const data = await decodeArrays(JSON.parse(document.getElementById("data").textContent));
export const stepCount = data.times.length;

/** Returns the values over time of one row of a flat [rows, steps] array. */
export function getSeries(array, row) {
  return array.subarray(row * stepCount, (row + 1) * stepCount);
}

/** Returns the last step at or before `timeS`, or the first step. */
export function findStep(timeS) {
  let low = 0;
  let high = stepCount - 1;
  while (low < high) {
    const middle = Math.ceil((low + high) / 2);
    if (data.times[middle] <= timeS + 0.001) low = middle;
    else high = middle - 1;
  }
  return low;
}

/** Converts a time to a timeline position. Step n covers the positions from n to n + 1. */
export function convertTimeToPosition(timeS) {
  return (timeS - data.times[0]) / data.stepS;
}

export function convertPositionToTime(position) {
  return data.times[0] + position * data.stepS;
}
