module paddock/guest

go 1.19
