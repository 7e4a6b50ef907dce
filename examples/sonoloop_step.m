function [lines, picture] = sonoloop_step(data, port)
% One turn with `sonoloop serve`, as a Verasonics external process would call it.
%
%   lines = sonoloop_step([])              connects, and gives the first lines to fire
%   [lines, picture] = sonoloop_step(data) sends one column for each of those lines
%
% Lines count from 1 here. `data` is real, or complex for a server with --input iq.
% Under Octave, run `pkg load instrument-control` first.
persistent link sequence
if isempty(data)
    if nargin < 2, port = 18944; end
    link = tcpclient('127.0.0.1', port, 'Timeout', 10);
else
    values = single(data.');
    parts = 1 + ~isreal(values);
    if parts == 2, values = [real(values(:)).'; imag(values(:)).']; end
    extent = big(uint16([size(data, 2), size(data, 1), 1]));
    body = [big(uint16(1)), uint8([parts, 10, 1, 2]), extent, ...
            big(single([1 0 0 0 1 0 0 0 1 0 0 0])), big(uint16([0 0 0])), extent, big(values(:).')];
    write(link, [big(uint16(1)), field('IMAGE', 12), field(sprintf('DATA_%d', sequence), 20), ...
                 big(uint64([0, numel(body)])), big(crc64(body)), body]);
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
            sequence = action.sequence;
            lines = action.lines + 1;
            return
    end
end
end

function bytes = big(values)
width = numel(typecast(values(1), 'uint8'));
bytes = reshape(flipud(reshape(typecast(values, 'uint8'), width, [])), 1, []);
end

function bytes = field(text, width)
bytes = [uint8(text), zeros(1, width - numel(text), 'uint8')];
end

function crc = crc64(bytes)
persistent table
if isempty(table)
    polynomial = bitor(bitshift(uint64(hex2dec('42F0E1EB')), 32), uint64(hex2dec('A9EA3693')));
    table = bitshift(uint64(0:255), 56);
    for bit = 1:8
        carry = bitshift(table, -63) > 0;
        table = bitshift(table, 1);
        table(carry) = bitxor(table(carry), polynomial);
    end
end
crc = uint64(0);
for byte = uint64(bytes)
    crc = bitxor(bitshift(crc, 8), table(bitxor(bitshift(crc, -56), byte) + 1));
end
end
