/** workerd's notes of objects that a test resets, and of streams that it cuts, on purpose. */
const EXPECTED =
  /^(?:uncaught )?exception.*(?:broken\.outputGateBroken|disconnected: |newer than this release)/;

/** The test pool prints all that workerd logs, and has no setting for it. */
export default function quietRuntime() {
  const restores = [process.stdout, process.stderr].map((output) => {
    const write = output.write.bind(output);
    output.write = (text, ...rest) => EXPECTED.test(String(text)) || write(text, ...rest);
    return () => (output.write = write);
  });
  return () => restores.forEach((restore) => restore());
}
