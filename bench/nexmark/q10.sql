-- Every bid, with the day and minute by which a log would be partitioned.
-- Adapted: the rows go where every other query's do, and not to files.
SELECT auction, bidder, price, ts, extra, DATE_FORMAT(ts, 'yyyy-MM-dd') AS bid_day, DATE_FORMAT(ts, 'HH:mm') AS bid_minute
FROM bids
