export const GROUPINGS = {
  route: "By route",
  model: "By model",
  tool: "By tool",
  user: "By user",
  team: "By team",
  key: "By key",
};
