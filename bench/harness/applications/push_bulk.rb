# Pushes COUNT jobs with Sidekiq's own client, in the batches of 1,000 that it recommends, and prints the rate.
require_relative "../../../tests/e2e/sidekiq/jobs"

count = Integer(ARGV.fetch(0))
batches = (0...count).map { |number| [number, "alert", { "app" => number % 1000 }] }.each_slice(1000).to_a
Sidekiq.redis(&:ping)
began = Process.clock_gettime(Process::CLOCK_MONOTONIC)
batches.each { |arguments| Sidekiq::Client.push_bulk("class" => PlainJob, "args" => arguments) }
puts "push_bulk\tjobs/s\t#{count / (Process.clock_gettime(Process::CLOCK_MONOTONIC) - began)}"
