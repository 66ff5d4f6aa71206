-- How many bids each bidder made in each ten seconds.
-- Adapted: by event time, since windows of processing time give no result to compare.
SELECT bidder, COUNT(*) AS n, window_start, window_end
FROM TABLE(TUMBLE(TABLE bids, DESCRIPTOR(ts), INTERVAL '10' SECOND))
GROUP BY bidder, window_start, window_end
