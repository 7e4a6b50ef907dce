function [action, picture] = sonoloop_step(data, port)
% One turn with `sonoloop serve`, as a Verasonics external process would call it.
%
%   action = sonoloop_step([])               connects, and gives the first thing to fire
%   [action, picture] = sonoloop_step(data)  sends its echoes, and gives the next
%
% For scan lines, `action` lists the lines, counted from 1, and `data` has a column for each.
%
% For a server with --input channels, `action` is a struct. Its `delays` (seconds) and `gains` are
% (transmit, element), and `data` is (sample, element, transmit). See sonoloop_verasonics.m.
%
% `data` is real, or complex for IQ. Under Octave, run `pkg load instrument-control` first.
persistent link sequence channels
if isempty(data)
    if nargin < 2, port = 18944; end
    link = tcpclient('127.0.0.1', port, 'Timeout', 10);
else
    if ~channels, data = data.'; end
    write(link, image_message(data, sprintf('DATA_%d', sequence)));
end
picture = [];
while true
    header = read(link, 58, 'uint8');
    body = read(link, double(header(43:50)) * 256 .^ (7:-1:0)', 'uint8');
    switch strtok(char(header(15:34)), char(0))
        case 'RECONSTRUCTION'
            picture = reshape(typecast(body(73:end), 'single'), double(body(7:8)) * [256; 1], []).';
        case 'ERROR'
            error('sonoloop: %s', char(body(5:end)));
        case 'ACTION'
            action = jsondecode(char(body(5:end)));
            % Until ours is answered, an action may be left over from another client's step.
            if isempty(data) || isfield(action, 'answers'), break; end
    end
end
sequence = action.sequence;
channels = isfield(action, 'transmits');
if channels
    action.delays = action.delays_ns * 1e-9;
else
    action = action.lines + 1;
end
end

function bytes = image_message(data, name)
% An OpenIGTLink IMAGE whose first axis is that of `data`, with little-endian samples.
extent = big(uint16([size(data, 1), size(data, 2), size(data, 3)]));
parts = 1 + ~isreal(data);
scalar_type = 4;
if ~isa(data, 'int16'), data = single(data); scalar_type = 10; end
if parts == 2, data = [real(data(:)).'; imag(data(:)).']; end
body = [big(uint16(1)), uint8([parts, scalar_type, 2, 2]), extent, ...
        big(single([1 0 0 0 1 0 0 0 1 0 0 0])), big(uint16([0 0 0])), extent, ...
        typecast(data(:).', 'uint8')];
bytes = [big(uint16(1)), field('IMAGE', 12), field(name, 20), ...
         big(uint64([0, numel(body)])), big(crc64(body)), body];
end

function bytes = big(values)
width = numel(typecast(values(1), 'uint8'));
bytes = reshape(flipud(reshape(typecast(values, 'uint8'), width, [])), 1, []);
end

function bytes = field(text, width)
bytes = [uint8(text), zeros(1, width - numel(text), 'uint8')];
end

function crc = crc64(bytes)
% A loop over a megabyte would take seconds. So the bytes are cut into stretches, whose checksums
% are made side by side and then joined. Joining needs to know what a stretch of zeros does to each
% bit, and 64 more stretches find that out.
persistent table
if isempty(table)
    polynomial = bitor(bitshift(uint64(hex2dec('42F0E1EB')), 32), uint64(hex2dec('A9EA3693')));
    table = bitshift(uint64(0:255)', 56);
    for bit = 1:8
        carry = bitshift(table, -63) > 0;
        table = bitshift(table, 1);
        table(carry) = bitxor(table(carry), polynomial);
    end
end
side = ceil(sqrt(numel(bytes)));
stretches = reshape([zeros(1, side ^ 2 - numel(bytes), 'uint8'), bytes], side, side).';
stretches = [zeros(64, side, 'uint8'); stretches];
each_bit = bitshift(ones(64, 1, 'uint64'), (0:63)');
sums = [each_bit; zeros(side, 1, 'uint64')];
for column = stretches
    sums = bitxor(bitshift(sums, 8), table(bitxor(bitshift(sums, -56), uint64(column)) + 1));
end
bits = double(bitand(repmat(sums.', 64, 1), repmat(each_bit, 1, numel(sums))) > 0);
after_zeros = bits(:, 1:64);
joined = zeros(64, 1);
for stretch = bits(:, 65:end)
    joined = mod(after_zeros * joined + stretch, 2);
end
crc = uint64(0);
for bit = each_bit(joined > 0).', crc = bitor(crc, bit); end
end
