// What workerd needs to start any Worker at all is measured with this one.
export default { fetch: () => new Response() } satisfies ExportedHandler;
