-- How many bids each bidder made in each session.
SELECT bidder, COUNT(*) AS n,
  SESSION_START(ts, INTERVAL '10' SECOND) AS began, SESSION_END(ts, INTERVAL '10' SECOND) AS ended
FROM bids
GROUP BY bidder, SESSION(ts, INTERVAL '10' SECOND)
