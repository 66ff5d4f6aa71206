-- The auctions with the most bids in the last ten seconds, every two seconds.
SELECT counted.auction, counted.n
FROM (
  SELECT window_start, window_end, auction, COUNT(*) AS n
  FROM TABLE(HOP(TABLE bids, DESCRIPTOR(ts), INTERVAL '2' SECOND, INTERVAL '10' SECOND))
  GROUP BY window_start, window_end, auction
) AS counted
JOIN (
  SELECT window_start, window_end, MAX(n) AS most
  FROM (
    SELECT window_start, window_end, auction, COUNT(*) AS n
    FROM TABLE(HOP(TABLE bids, DESCRIPTOR(ts), INTERVAL '2' SECOND, INTERVAL '10' SECOND))
    GROUP BY window_start, window_end, auction
  ) AS per_auction
  GROUP BY window_start, window_end
) AS hottest
ON counted.window_start = hottest.window_start AND counted.window_end = hottest.window_end AND counted.n >= hottest.most
