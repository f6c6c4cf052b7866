// workerd has `Promise.withResolvers`, and Node 20 does not.
Promise.withResolvers ??= () => {
  const ends = {};
  const promise = new Promise((resolve, reject) => Object.assign(ends, { resolve, reject }));
  return { promise, ...ends };
};
