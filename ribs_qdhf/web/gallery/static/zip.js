// A zip file without compression. It is made here, so that an exported gallery can give one too.

const CRC_TABLE = Uint32Array.from({ length: 256 }, (_, value) => {
  for (let bit = 0; bit < 8; bit++) value = (value >>> 1) ^ (value & 1 ? 0xedb88320 : 0);
  return value;
});
const crc32 = (bytes) => ~bytes.reduce((crc, byte) => (crc >>> 8) ^ CRC_TABLE[(crc ^ byte) & 255], -1);
const short = (...values) => values.flatMap((value) => [value & 255, (value >>> 8) & 255]);
const long = (...values) => values.flatMap((value) => short(value, value >>> 16));

/** Takes blobs by their ASCII names. The layout is that of PKWARE's APPNOTE.TXT, section 4.3. */
export async function zip(files) {
  const now = new Date(), entries = [], directory = [];
  const time = (now.getHours() << 11) | (now.getMinutes() << 5);
  const date = ((now.getFullYear() - 1980) << 9) | ((now.getMonth() + 1) << 5) | now.getDate();
  let offset = 0;
  for (const [text, blob] of files) {
    const name = new TextEncoder().encode(text), content = new Uint8Array(await blob.arrayBuffer());
    const shared = [...short(20, 0, 0, time, date), ...long(crc32(content), blob.size, blob.size), ...short(name.length, 0)];
    const header = Uint8Array.of(...long(0x04034b50), ...shared, ...name);
    directory.push(...long(0x02014b50), ...short(20), ...shared, ...short(0, 0, 0), ...long(0, offset), ...name);
    entries.push(header, content);
    offset += header.length + blob.size;
  }
  const end = [...long(0x06054b50), ...short(0, 0, files.size, files.size), ...long(directory.length, offset), ...short(0)];
  return new Blob([...entries, Uint8Array.from(directory), Uint8Array.from(end)], { type: "application/zip" });
}
