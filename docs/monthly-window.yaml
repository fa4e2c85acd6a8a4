# Lets a pool replace two nodes at a time, on the first of each month from 02:00 to 06:00 UTC.
spec:
  disruption:
    budgets:
      - nodes: "2"
      # Closed on all other days.
      - {nodes: "0", reasons: [Drifted], schedule: "0 0 2-31 * *", duration: 24h}
      # Closed at all other hours.
      - {nodes: "0", reasons: [Drifted], schedule: "0 6 * * *", duration: 20h}
