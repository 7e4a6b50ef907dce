function picture = sonoloop_verasonics(RData, port)
% A Verasonics external process that closes the loop on the receive buffer.
%
% THIS HAS NOT MET HARDWARE. It is tested under Octave, against a stand-in for the workspace.
% It changes what the probe transmits, so check acoustic output and probe heating yourself first.
%
% Start the server:  sonoloop serve --input channels --probe examples/probe.toml --budget 7
%
% In the set-up script, define 7 TX and 7 Receive structures, and a receive buffer of one frame.
% Call sonoloop_verasonics([]) after the TX structures, which sets the first transmits. Then:
%
%   Process(1).classname = 'External';
%   Process(1).method = 'sonoloop_verasonics';
%   Process(1).Parameters = {'srcbuffer', 'receive', 'srcbufnum', 1, 'srcframenum', 1, ...
%                            'dstbuffer', 'none'};
%
% The events of a frame are the 7 acquisitions, a transfer to the host, this process, a 'sync', and
% a 'returnToMatlab'. The sync matters: the next frame must not be fired with the old delays.
Trans = evalin('base', 'Trans');
TX = evalin('base', 'TX');
if isempty(RData)
    if nargin < 2, port = 18944; end
    [action, picture] = sonoloop_step([], port);
else
    Receive = evalin('base', 'Receive');
    channel = 1:Trans.numelements;
    if isfield(Trans, 'ConnectorES'), channel = Trans.ConnectorES; end
    traces = arrayfun(@(r) {RData(r.startSample:r.endSample, channel)}, Receive(1:numel(TX)));
    data = cat(3, traces{:});
    if any(strcmp(Receive(1).sampleMode, {'BS100BW', 'BS50BW'}))
        data = complex(single(data(1:2:end, :, :)), -single(data(2:2:end, :, :)));  % I, then -Q
    end
    [action, picture] = sonoloop_step(data);
end
if size(action.delays, 1) ~= numel(TX)
    error('sonoloop: the server''s budget must be the number of TX structures, %d', numel(TX));
end
for n = 1:numel(TX)
    TX(n).Delay = action.delays(n, :) * Trans.frequency * 1e6;  % in wavelengths
    TX(n).Apod = action.gains(n, :);
end
assignin('base', 'TX', TX);
if ~isempty(RData)
    Control = evalin('base', 'Control');
    next = numel(Control) + ~isempty(Control(1).Command);
    Control(next).Command = 'update&Run';
    Control(next).Parameters = {'TX'};
    assignin('base', 'Control', Control);
end
end
